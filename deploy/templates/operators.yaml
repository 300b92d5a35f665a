{{- /* Prints each enabled operator's manifests and components, with the values applied. namespaces.yaml prints the Namespaces. */ -}}
{{- $enabled := list }}
{{- range include "quintet.operators" . | fromJsonArray }}
  {{- if (get $.Values .).enabled }}
    {{- $enabled = append $enabled . }}
  {{- end }}
{{- end }}
{{- if not $enabled }}
  {{- fail "enable at least one operator, for example with --set ironic.enabled=true" }}
{{- end }}

{{- range $operator := $enabled }}
  {{- $own := get $.Values $operator }}
  {{- $binary := printf "%s-operator" $operator }}
  {{- $home := printf "quintet-%s" $operator }}
  {{- $namespace := default $home $own.namespace }}

  {{- range $key, $owner := dict "jobBuilder" "fleet-gitops" "watchSecrets" "gitreceiver" }}
    {{- if and (hasKey $own $key) (ne $operator $owner) }}
      {{- fail (printf "only %s has %s" $owner $key) }}
    {{- end }}
  {{- end }}
  {{- $isAvailable := dig "highAvailability" "enabled" $.Values.highAvailability.enabled $own }}
  {{- if dig "watchSecrets" "enabled" false $own }}
    {{- $own = set (deepCopy $own) "args" (prepend (default list $own.args) "--watch-secrets") }}
  {{- end }}
  {{- if dig "jobBuilder" "enabled" false $own }}
    {{- $own = set (deepCopy $own) "args" (prepend (default list $own.args) "--bundle-builder=job") }}
  {{- end }}
  {{- $args := join " " (default list $own.args) }}
  {{- $startsJobs := regexMatch "--bundle-builder[= ]job" $args }}

  {{- $documents := list }}
  {{- range $path, $_ := $.Files.Glob (printf "{%s,%s/base}/*.yaml" $operator $operator) }}
    {{- $documents = concat $documents ($.Files.Get $path | replace $home $namespace | splitList "\n---\n") }}
  {{- end }}
  {{- if regexMatch "--watch-secrets(=true)?( |$)" $args }}
    {{- $documents = concat $documents ($.Files.Get "gitreceiver/watch-secrets/rbac.yaml" | replace $home $namespace | splitList "\n---\n") }}
  {{- end }}
  {{- range $key, $path := dict "ingress" "ingress/ingress.yaml" "httpRoute" "http-route/route.yaml" }}
    {{- if dig $key "enabled" false $own }}
      {{- $document := $.Files.Get (print $operator "/" $path) | required (printf "%s has no webhook, and so no %s" $operator $key) }}
      {{- $host := get (get $own $key) "host" | required (printf "set %s.%s.host" $operator $key) }}
      {{- $documents = append $documents ($document | replace $home $namespace | replace (print $operator ".example.com") (quote $host)) }}
    {{- end }}
  {{- end }}
  {{- if dig "crds" "enabled" false $own }}
    {{- range $path, $_ := $.Files.Glob (printf "%s/crds/*.yaml" $operator) }}
      {{- $documents = append $documents ($.Files.Get $path) }}
    {{- end }}
  {{- end }}
  {{- range $path, $wanted := dict
        "high-availability/budget.yaml" $isAvailable
        "monitoring/alerts.yaml" $.Values.monitoring.enabled
        "monitoring/monitor.yaml" $.Values.monitoring.enabled
        "network-policy/policy.yaml" $.Values.networkPolicy.enabled }}
    {{- if $wanted }}
      {{- $documents = append $documents ($.Files.Get (print "components/" $path) | replace "OPERATOR" $binary | replace "NAMESPACE" $namespace) }}
    {{- end }}
  {{- end }}

  {{- range $documents }}
    {{- $object := fromYaml . }}
    {{- if eq $object.kind "Deployment" }}
      {{- include "quintet.configure" (dict "deployment" $object "own" $own "isAvailable" $isAvailable "root" $) }}
    {{- else if eq $object.kind "CustomResourceDefinition" }}
      {{- /* Deleting a CRD deletes every object of its kind. */}}
      {{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
    {{- else if eq $object.kind "Ingress" }}
      {{- $_ := merge $object.metadata (pick $own.ingress "annotations") }}
      {{- $_ := merge $object.spec (pick $own.ingress "ingressClassName") }}
      {{- $_ := mergeOverwrite (first $object.spec.tls) (pick $own.ingress "secretName") }}
    {{- else if eq $object.kind "HTTPRoute" }}
      {{- $_ := set $object.spec "parentRefs" (required (printf "set %s.httpRoute.parentRefs" $operator) $own.httpRoute.parentRefs) }}
    {{- else if eq $object.kind "Service" }}
      {{- /* Metrics have no login, so the values never expose them beside a webhook. */}}
      {{- if or (ne $object.metadata.name $binary) (not (has $operator (list "gitreceiver" "fleet-gitops"))) }}
        {{- $_ := merge $object.spec (pick (default dict $own.service) "type") }}
        {{- $_ := merge $object.metadata (pick (default dict $own.service) "annotations") }}
      {{- end }}
    {{- else if eq $object.metadata.name "ironic-operator-leader-election" }}
      {{- /* The Lease is in the one namespace that is served. */}}
      {{- with include "quintet.setting" (dict "own" $own "flag" "namespace" "variable" "WATCH_NAMESPACE") }}
        {{- $_ := set $object.metadata "namespace" . }}
      {{- end }}
    {{- else if and (eq $object.kind "Role") (eq $object.metadata.name "entitlement-operator") }}
      {{- with include "quintet.setting" (dict "own" $own "flag" "manager-name" "variable" "") }}
        {{- $_ := set (first $object.rules) "resourceNames" (list (print . "-entitlement")) }}
      {{- end }}
    {{- else if and (eq $object.kind "ServiceAccount") (eq $object.metadata.name $binary) $own.serviceAccountAnnotations }}
      {{- $_ := merge $object.metadata (dict "annotations" $own.serviceAccountAnnotations) }}
    {{- else if and (eq $object.kind "ClusterRole") $startsJobs }}
      {{- range $.Files.Get "components/job-builder/rules.yaml" | fromYamlArray }}
        {{- $_ := set $object "rules" (append $object.rules .value) }}
      {{- end }}
    {{- else if hasPrefix "monitoring.coreos.com/" $object.apiVersion }}
      {{- $_ := merge $object.metadata.labels $.Values.monitoring.labels }}
    {{- end }}
    {{- if ne $object.kind "Namespace" }}
---
{{ toYaml $object }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range .Values.extraObjects }}
---
{{ toYaml . }}
{{- end }}

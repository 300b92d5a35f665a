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
  {{- $own := deepCopy (get $.Values $operator) }}
  {{- $binary := printf "%s-operator" $operator }}
  {{- $home := printf "quintet-%s" $operator }}
  {{- $namespace := default $home $own.namespace }}
  {{- $isAvailable := dig "highAvailability" "enabled" $.Values.highAvailability.enabled $own }}
  {{- $all := dict "objects" list }}
  {{- $context := dict "root" $ "operator" $operator "own" $own "namespace" $namespace "isAvailable" $isAvailable "all" $all }}
  {{- include "quintet.check" $context }}
  {{- include "quintet.expand" $context }}

  {{- $files := list }}
  {{- range $path, $_ := $.Files.Glob (printf "{%s,%s/base}/*.yaml" $operator $operator) }}
    {{- $files = append $files ($.Files.Get $path) }}
  {{- end }}
  {{- if regexMatch "--watch-secrets(=true)?( |$)" (join " " $own.args) }}
    {{- $files = append $files ($.Files.Get "gitreceiver/watch-secrets/rbac.yaml") }}
  {{- end }}
  {{- if dig "openshift" "enabled" false $own }}
    {{- $files = append $files ($.Files.Get "capi-kubeconfig/openshift/rbac.yaml") }}
  {{- end }}
  {{- if dig "kubeadm" "enabled" false $own }}
    {{- $files = append $files ($.Files.Get "components/kubeadm/rbac.yaml" | replace "NAMESPACE" $home) }}
  {{- end }}
  {{- range $key, $path := dict "ingress" "ingress/ingress.yaml" "httpRoute" "http-route/route.yaml" }}
    {{- if dig $key "enabled" false $own }}
      {{- $file := $.Files.Get (print $operator "/" $path) | required (printf "%s has no webhook, and so no %s" $operator $key) }}
      {{- $host := get (get $own $key) "host" | required (printf "set %s.%s.host" $operator $key) }}
      {{- $files = append $files ($file | replace (print $operator ".example.com") (quote $host)) }}
    {{- end }}
  {{- end }}

  {{- /* A shard is a renamed copy of the Deployment, with its own metrics Service and components. */}}
  {{- $shards := dict $binary dict }}
  {{- range $own.shards }}
    {{- $name := print $binary "-" .id }}
    {{- if or (hasKey $shards $name) (eq .id "webhook") }}
      {{- fail (printf "the name %s is taken: give that shard another id" $name) }}
    {{- end }}
    {{- $_ := set $shards $name . }}
    {{- range list "deployment" "service" }}
      {{- $files = append $files ($.Files.Get (printf "%s/%s.yaml" $operator .) | splitList "\n---\n" | first | replace (print "name: " $binary) (print "name: " $name)) }}
    {{- end }}
  {{- end }}
  {{- range $path, $wanted := dict
        "high-availability/budget.yaml" $isAvailable
        "monitoring/alerts.yaml" $.Values.monitoring.enabled
        "monitoring/monitor.yaml" $.Values.monitoring.enabled
        "network-policy/policy.yaml" $.Values.networkPolicy.enabled }}
    {{- range $name, $_ := ternary $shards dict $wanted }}
      {{- $files = append $files ($.Files.Get (print "components/" $path) | replace "OPERATOR" $name | replace "NAMESPACE" $home) }}
    {{- end }}
  {{- end }}
  {{- if dig "crds" "enabled" false $own }}
    {{- range $path, $_ := $.Files.Glob (printf "%s/crds/*.yaml" $operator) }}
      {{- $files = append $files ($.Files.Get $path) }}
    {{- end }}
  {{- end }}

  {{- range join "\n---\n" $files | replace $home $namespace | replace "port: 80\n" (ternary "port: 443\n" "port: 80\n" (dig "tls" "enabled" false $own)) | splitList "\n---\n" }}
    {{- $_ := set $all "objects" (append $all.objects (fromYaml .)) }}
  {{- end }}
  {{- include "quintet.rbac" $context }}

  {{- range $object := $all.objects }}
    {{- if eq $object.kind "Deployment" }}
      {{- include "quintet.configure" (dict "deployment" $object "shard" (get $shards $object.metadata.name) "binary" $binary "own" $own "isAvailable" $isAvailable "root" $) }}
    {{- else if eq $object.kind "CustomResourceDefinition" }}
      {{- /* Deleting a CRD deletes every object of its kind. */}}
      {{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
    {{- else if eq $object.kind "Ingress" }}
      {{- $_ := merge $object.metadata (pick $own.ingress "annotations") }}
      {{- $_ := merge $object.spec (pick $own.ingress "ingressClassName") }}
      {{- $_ := mergeOverwrite (first $object.spec.tls) (pick $own.ingress "secretName") }}
      {{- if dig "tls" "enabled" false $own }}
        {{- $_ := set (first (first $object.spec.rules).http.paths).backend.service.port "number" 443 }}
      {{- end }}
    {{- else if eq $object.kind "HTTPRoute" }}
      {{- $_ := set $object.spec "parentRefs" (required (printf "set %s.httpRoute.parentRefs" $operator) $own.httpRoute.parentRefs) }}
    {{- else if eq $object.kind "Service" }}
      {{- $port := first $object.spec.ports }}
      {{- /* Metrics have no login, so the values never expose them beside a webhook. */}}
      {{- if or (ne $port.name "metrics") (not (has $operator (list "gitreceiver" "fleet-gitops"))) }}
        {{- $_ := merge $object.spec (pick (default dict $own.service) "type") }}
        {{- $_ := merge $object.metadata (pick (default dict $own.service) "annotations") }}
      {{- end }}
      {{- if eq (int $port.port) 443 }}
        {{- $_ := set $port "appProtocol" "https" }}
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

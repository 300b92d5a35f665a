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

  {{- if and $own.jobBuilder (ne $operator "fleet-gitops") }}
    {{- fail "only fleet-gitops has a jobBuilder" }}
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
  {{- range $path, $wanted := dict
        "high-availability/budget.yaml" $.Values.highAvailability.enabled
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
      {{- include "quintet.configure" (dict "deployment" $object "own" $own "root" $) }}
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

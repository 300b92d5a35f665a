{{- /* Applies the values to .deployment, in place. */ -}}
{{- define "quintet.configure" }}
  {{- $values := .root.Values }}
  {{- $name := .deployment.metadata.name }}
  {{- if $values.highAvailability.enabled }}
    {{- $patch := .root.Files.Get "components/high-availability/deployment.yaml" | replace "OPERATOR" $name | fromYaml }}
    {{- $_ := mergeOverwrite .deployment $patch }}
  {{- end }}

  {{- $pod := .deployment.spec.template.spec }}
  {{- $_ := mergeOverwrite $pod (pick .own "nodeSelector" "tolerations" "priorityClassName") }}
  {{- range $values.image.pullSecrets }}
    {{- $_ := set $pod "imagePullSecrets" (append (default list $pod.imagePullSecrets) (dict "name" .)) }}
  {{- end }}

  {{- $container := first $pod.containers }}
  {{- $repository := list (trimSuffix "/" $values.image.registry) $name | compact | join "/" }}
  {{- $_ := set $container "image" (printf "%s:%s" $repository (default .root.Chart.AppVersion $values.image.tag)) }}
  {{- $_ := set $container "args" (concat $container.args (default list .own.args)) }}
  {{- $_ := mergeOverwrite $container.resources (default dict .own.resources) }}

  {{- $added := list }}
  {{- if $values.otlp.enabled }}
    {{- $added = list
          (dict "name" "OTEL_EXPORTER_OTLP_ENDPOINT" "value" $values.otlp.endpoint)
          (dict "name" "OTEL_EXPORTER_OTLP_PROTOCOL" "value" $values.otlp.protocol) }}
  {{- end }}
  {{- /* Server-side apply refuses a repeated name, so a variable replaces its namesake. */}}
  {{- $env := list }}
  {{- range $variable := concat $added (default list $container.env) (default list .own.env) }}
    {{- range $env }}
      {{- if eq .name $variable.name }}
        {{- $env = without $env . }}
      {{- end }}
    {{- end }}
    {{- $env = append $env $variable }}
  {{- end }}
  {{- if $env }}
    {{- $_ := set $container "env" $env }}
  {{- end }}
{{- end }}

{{- /* Applies the values to .deployment, in place. */ -}}
{{- define "quintet.configure" }}
  {{- $values := .root.Values }}
  {{- $name := .deployment.metadata.name }}
  {{- if .isAvailable }}
    {{- $patch := .root.Files.Get "components/high-availability/deployment.yaml" | replace "OPERATOR" $name | fromYaml }}
    {{- $_ := mergeOverwrite .deployment $patch }}
  {{- end }}

  {{- $_ := mergeOverwrite .deployment.spec (pick .own "replicas") }}

  {{- $metadata := .deployment.spec.template.metadata }}
  {{- /* The selector's label stays. */}}
  {{- $_ := merge $metadata.labels (deepCopy (default dict .own.podLabels)) }}
  {{- with .own.podAnnotations }}
    {{- $_ := set $metadata "annotations" . }}
  {{- end }}

  {{- $pod := .deployment.spec.template.spec }}
  {{- $_ := mergeOverwrite $pod (pick .own "nodeSelector" "tolerations" "priorityClassName" "affinity" "topologySpreadConstraints") }}
  {{- $_ := mergeOverwrite $pod.securityContext (default dict .own.podSecurityContext) }}
  {{- include "quintet.add" (dict "to" $pod "field" "volumes" "by" "name" "items" .own.volumes) }}
  {{- range $values.image.pullSecrets }}
    {{- $_ := set $pod "imagePullSecrets" (append (default list $pod.imagePullSecrets) (dict "name" .)) }}
  {{- end }}

  {{- $container := first $pod.containers }}
  {{- $image := default dict .own.image }}
  {{- $repository := default (list (trimSuffix "/" $values.image.registry) .binary | compact | join "/") $image.repository }}
  {{- $tagged := printf "%s:%s" $repository (coalesce $image.tag $values.image.tag .root.Chart.AppVersion) }}
  {{- $_ := set $container "image" (list $tagged $image.digest | compact | join "@") }}
  {{- with $image.pullPolicy }}
    {{- $_ := set $container "imagePullPolicy" . }}
  {{- end }}
  {{- $_ := mergeOverwrite $container.securityContext (default dict .own.securityContext) }}
  {{- include "quintet.add" (dict "to" $container "field" "volumeMounts" "by" "mountPath" "items" .own.volumeMounts) }}
  {{- if dig "openshift" "enabled" false .own }}
    {{- /* The binary's default names are OpenShift's. */}}
    {{- $_ := set $container "args" (list "--leader-elect") }}
  {{- end }}
  {{- $_ := set $container "args" (concat $container.args .own.args) }}
  {{- with .shard }}
    {{- $_ := set $container "args" (append $container.args (print "--shard-id=" .id)) }}
    {{- $_ := set $metadata.labels "fleet.cattle.io/shard-id" .id }}
    {{- $_ := unset $metadata.labels "fleet.cattle.io/shard-default" }}
    {{- with .nodeSelector }}
      {{- $_ := set $pod "nodeSelector" (merge (deepCopy .) (default dict $pod.nodeSelector)) }}
      {{- $_ := set $container "args" (append $container.args (print "--shard-node-selector=" (toJson .))) }}
    {{- end }}
  {{- end }}
  {{- /* Probes and Services find a listener by its port's name. */}}
  {{- range $port := $container.ports }}
    {{- $flag := get (dict "metrics" "metrics-bind-address|metrics-addr" "health" "health-probe-bind-address|health-addr" "receiver" "receiver-bind-address" "webhook" "listen") .name }}
    {{- $address := include "quintet.setting" (list $.own $flag (ternary "GITOPS_METRICS_BIND_ADDRESS" "" (eq .name "metrics"))) }}
    {{- if regexMatch ":[1-9][0-9]*$" $address }}
      {{- $_ := set $port "containerPort" (splitList ":" $address | last | int) }}
    {{- end }}
    {{- if and (eq .name "health") (regexMatch "^(0$|127[.]|localhost:|\\[::1])" $address) }}
      {{- fail (printf "the kubelet could not probe %s: give --health-probe-bind-address as :PORT" $name) }}
    {{- end }}
    {{- if and (has .name (list "receiver" "webhook")) (or (dig "ingress" "enabled" false $.own) (dig "httpRoute" "enabled" false $.own))
          (regexMatch "^(0$|127[.]|localhost:|\\[::1])" $address) }}
      {{- fail (printf "no webhook could reach %s: give --%s as :PORT" $name $flag) }}
    {{- end }}
  {{- end }}
  {{- $_ := mergeOverwrite $container.resources (default dict .own.resources) }}

  {{- $added := list }}
  {{- if $values.otlp.enabled }}
    {{- $added = list
          (dict "name" "OTEL_EXPORTER_OTLP_ENDPOINT" "value" $values.otlp.endpoint)
          (dict "name" "OTEL_EXPORTER_OTLP_PROTOCOL" "value" $values.otlp.protocol) }}
  {{- end }}
  {{- $_ := set $container "env" (concat $added (default list $container.env)) }}
  {{- include "quintet.add" (dict "to" $container "field" "env" "by" "name" "items" .own.env) }}
{{- end }}

{{- /* Adds .items to a list of .to. Server-side apply refuses a repeated key, so an item replaces its namesake. */ -}}
{{- define "quintet.add" }}
  {{- $all := list }}
  {{- range $item := concat (default list (get .to .field)) (default list .items) }}
    {{- range $all }}
      {{- if eq (get . $.by) (get $item $.by) }}
        {{- $all = without $all . }}
      {{- end }}
    {{- end }}
    {{- $all = append $all $item }}
  {{- end }}
  {{- $_ := set .to .field $all }}
  {{- if not $all }}
    {{- $_ := unset .to .field }}
  {{- end }}
{{- end }}

{{- /*
Prints each operator's own Namespace, if the operator needs it or the release owns it already.

Helm deletes what a new revision no longer prints, unless the live object says to keep it. Those of
chart 0.1.0 do not say so, and therefore stay in the release even when their operator moves or goes.
*/ -}}
{{- range $operator := include "quintet.operators" . | fromJsonArray }}
  {{- $own := default dict (get $.Values $operator) }}
  {{- $home := printf "quintet-%s" $operator }}
  {{- $live := lookup "v1" "Namespace" "" $home }}
  {{- $isOwned := and
        (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $.Release.Name)
        (eq (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $live) $.Release.Namespace)
        (not (dig "metadata" "deletionTimestamp" "" $live)) }}
  {{- /* One that was made beforehand, such as for a pull Secret, is used and stays its maker's. */}}
  {{- $isNeeded := and $own.enabled (eq (default $home $own.namespace) $home) (not $live) }}
  {{- if or $isOwned $isNeeded }}
    {{- range $path, $_ := $.Files.Glob (printf "{%s,%s/base}/namespace.yaml" $operator $operator) }}
---
{{ $.Files.Get $path | fromYaml | toYaml }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "quintet.operators" }}
  {{- list "entitlement" "capi-kubeconfig" "gitreceiver" "ironic" "fleet-gitops" | toJson }}
{{- end }}

{{- /* The last value of --<.flag> in an operator's values, else that of the .variable, else nothing. */ -}}
{{- define "quintet.setting" }}
  {{- $value := "" }}
  {{- range .own.env }}
    {{- if eq .name $.variable }}
      {{- $value = default "" .value }}
    {{- end }}
  {{- end }}
  {{- range regexFindAll (printf "(^| )--%s[= ][^ ]*" .flag) (join " " (default list .own.args)) -1 }}
    {{- $value = substr (add (len $.flag) 3 | int) -1 (trimPrefix " " .) }}
  {{- end }}
  {{- $value }}
{{- end }}

{{- define "quintet.operators" }}
  {{- list "entitlement" "capi-kubeconfig" "gitreceiver" "ironic" "fleet-gitops" | toJson }}
{{- end }}

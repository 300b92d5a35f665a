{{- /* Fits the accounts, roles and bindings among .all.objects to the values, in place. */ -}}
{{- define "quintet.rbac" }}
  {{- $own := .own }}
  {{- $binary := print .operator "-operator" }}
  {{- $variable := get (dict "entitlement" "RUNTIME_NAMESPACE" "ironic" "WATCH_NAMESPACE" "fleet-gitops" "NAMESPACE") .operator }}
  {{- $served := include "quintet.setting" (list $own "namespace" $variable) }}
  {{- if eq $served "$(POD_NAMESPACE)" }}
    {{- $served = .namespace }}
  {{- else if contains "$(" $served }}
    {{- fail (printf "give the namespace of %s by its name, so that its Roles can go there" .operator) }}
  {{- end }}
  {{- $isOpenShift := dig "openshift" "enabled" false $own }}
  {{- if $isOpenShift }}
    {{- $served = default "openshift-cluster-api" $served }}
  {{- end }}
  {{- $manager := default "flux-operator" (include "quintet.setting" (list $own "manager-name" "")) }}
  {{- $tokenSecret := include "quintet.setting" (list $own "token-secret" "") }}
  {{- /* What each name in a rule becomes. */}}
  {{- $names := dict
        "flux-operator-entitlement" (print $manager "-entitlement")
        "flux-operator-license" (default (print $manager "-license") (include "quintet.setting" (list $own "license-secret" "")))
        "capi-kubeconfig" (include "quintet.setting" (list $own "service-account" ""))
        "kube-root-ca.crt" (include "quintet.setting" (list $own "ca-config-map" ""))
        "cluster-api" (include "quintet.setting" (list $own "cluster-operator" "")) }}
  {{- $isConfined := and $served (has .operator (list "ironic" "gitreceiver")) }}
  {{- $wakesCluster := eq (include "quintet.setting" (list $own "wake-scope" "")) "cluster" }}

  {{- range $object := .all.objects }}
    {{- $meta := $object.metadata }}
    {{- if and (eq $object.kind "ServiceAccount") (eq $meta.name $binary) $own.serviceAccountAnnotations }}
      {{- $_ := merge $meta (dict "annotations" $own.serviceAccountAnnotations) }}
    {{- end }}
    {{- if and (eq $object.kind "ClusterRole") (eq (include "quintet.setting" (list $own "bundle-builder" "")) "job") }}
      {{- range $.root.Files.Get "components/job-builder/rules.yaml" | fromYamlArray }}
        {{- $_ := set $object "rules" (append $object.rules .value) }}
      {{- end }}
    {{- end }}
    {{- range $rule := $object.rules }}
      {{- with get $names (first (default (list "") $rule.resourceNames)) }}
        {{- $_ := set $rule "resourceNames" (list .) }}
      {{- end }}
    {{- end }}
    {{- if and $isOpenShift (eq $object.kind "Role") (eq $meta.name $binary) }}
      {{- $secrets := ternary (list $tokenSecret) (list "cluster-capi-operator-secret" "capi-controllers-token") (not (empty $tokenSecret)) }}
      {{- $_ := set $object "rules" (append $object.rules (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $secrets "verbs" (list "delete"))) }}
    {{- end }}

    {{- /* What is needed in the namespace of --namespace goes there. For ironic and fleet-gitops that is the Lease. */}}
    {{- $moved := ternary (print $binary "-leader-election") $binary (eq $.operator "ironic") }}
    {{- if and $served (has $object.kind (list "Role" "RoleBinding")) (eq $meta.name $moved) }}
      {{- $_ := set $meta "namespace" $served }}
    {{- end }}
    {{- range $account := append (default list $object.subjects) (ternary $meta dict (eq $object.kind "ServiceAccount")) }}
      {{- if eq (default "" $account.name) "capi-kubeconfig" }}
        {{- $_ := set $account "name" (default $account.name (get $names $account.name)) }}
        {{- $_ := set $account "namespace" (default $account.namespace $served) }}
      {{- end }}
    {{- end }}

    {{- if hasPrefix "ClusterRole" $object.kind }}
      {{- $wide := $object }}
      {{- if $isConfined }}
        {{- $wide = dict }}
        {{- if and $wakesCluster (eq $meta.name $binary) }}
          {{- $wide = deepCopy $object }}
          {{- $rules := list }}
          {{- range $wide.rules }}
            {{- if not (has (first .apiGroups) (list "" "configbutler.ai" "events.k8s.io")) }}
              {{- $rules = append $rules . }}
            {{- end }}
          {{- end }}
          {{- if $rules }}
            {{- $_ := set $wide "rules" $rules }}
          {{- end }}
          {{- $_ := set $.all "objects" (append $.all.objects $wide) }}
        {{- end }}
        {{- $_ := set $object "kind" (trimPrefix "Cluster" $object.kind) }}
        {{- $_ := set $meta "namespace" $served }}
        {{- $_ := set (default dict $object.roleRef) "kind" "Role" }}
      {{- end }}
      {{- /* Two installations differ in their namespace, so a cluster-wide name carries it. */}}
      {{- if ne $.namespace (print "quintet-" $.operator) }}
        {{- range compact (list $wide.metadata $wide.roleRef) }}
          {{- $_ := set . "name" (print .name "-" $.namespace) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

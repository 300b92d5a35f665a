{{- define "quintet.operators" }}
  {{- list "entitlement" "capi-kubeconfig" "gitreceiver" "ironic" "fleet-gitops" | toJson }}
{{- end }}

{{- /* The last value of a flag in an operator's values, else that of a variable. It takes a list of those three. */ -}}
{{- define "quintet.setting" }}
  {{- $own := index . 0 }}
  {{- $flag := index . 1 }}
  {{- $value := "" }}
  {{- range $own.env }}
    {{- if eq .name (last $) }}
      {{- $value = ternary "$(POD_NAMESPACE)" (default "" .value) (eq (dig "valueFrom" "fieldRef" "fieldPath" "" .) "metadata.namespace") }}
    {{- end }}
  {{- end }}
  {{- range regexFindAll (printf "(^| )--(%s)[= ][^ ]*" $flag) (join " " (default list $own.args)) -1 }}
    {{- $value = regexReplaceAll "^ ?--[a-z-]+[= ]" . "" }}
  {{- end }}
  {{- $value }}
{{- end }}

{{- /* Turns the switches in .own into the flags and volumes that they stand for, in place. The user's own come last. */ -}}
{{- define "quintet.expand" }}
  {{- $own := .own }}
  {{- $args := list }}
  {{- $volumes := list }}
  {{- if dig "watchSecrets" "enabled" false $own }}
    {{- $args = append $args "--watch-secrets" }}
  {{- end }}
  {{- if dig "jobBuilder" "enabled" false $own }}
    {{- $args = append $args "--bundle-builder=job" }}
  {{- end }}
  {{- if dig "tls" "enabled" false $own }}
    {{- $args = append $args "--webhook-cert-dir=/etc/webhook-tls" }}
    {{- $volumes = append $volumes (dict "name" "webhook-tls" "secret" (dict "secretName" (default "webhook-tls" $own.tls.secretName))) }}
  {{- end }}
  {{- if dig "aws" "enabled" false $own }}
    {{- $code := required "set entitlement.aws.productCode" $own.aws.productCode }}
    {{- $args = concat $args (list "--marketplace-type=aws" (print "--aws-product-code=" $code) "--aws-public-key-file=/etc/entitlement/key.pem") }}
    {{- $volumes = append $volumes (dict "name" "entitlement" "configMap" (dict "name" (default "aws-public-key" $own.aws.publicKeyConfigMap))) }}
    {{- $_ := merge $own (dict "serviceAccountAnnotations" (dict "eks.amazonaws.com/role-arn" (required "set entitlement.aws.roleArn" $own.aws.roleArn))) }}
  {{- end }}
  {{- if dig "license" "enabled" false $own }}
    {{- if dig "aws" "enabled" false $own }}
      {{- fail "enable either entitlement.aws or entitlement.license" }}
    {{- end }}
    {{- $args = concat $args (list "--marketplace-type=license" "--license-public-key-file=/etc/entitlement/key.pem") }}
    {{- $volumes = append $volumes (dict "name" "entitlement" "configMap" (dict "name" (default "license-public-key" $own.license.publicKeyConfigMap))) }}
  {{- end }}
  {{- $_ := set $own "args" (concat $args (default list $own.args)) }}
  {{- range $volumes }}
    {{- $_ := set $own "volumes" (prepend (default list $own.volumes) .) }}
    {{- $_ := set $own "volumeMounts" (prepend (default list $own.volumeMounts) (dict "name" .name "mountPath" (print "/etc/" .name) "readOnly" true)) }}
  {{- end }}
{{- end }}

{{- /* Refuses values with which .operator could not work. */ -}}
{{- define "quintet.check" }}
  {{- $git := list "gitreceiver" "fleet-gitops" }}
  {{- range $key, $owners := dict
        "aws" (list "entitlement") "license" (list "entitlement")
        "openshift" (list "capi-kubeconfig") "kubeadm" (list "capi-kubeconfig")
        "watchSecrets" (list "gitreceiver") "jobBuilder" (list "fleet-gitops") "shards" (list "fleet-gitops")
        "tls" $git }}
    {{- if and (hasKey $.own $key) (not (has $.operator $owners)) }}
      {{- fail (printf "%s is only for %s" $key (join " and " $owners)) }}
    {{- end }}
  {{- end }}
  {{- if and (regexMatch "^(0|f|F|false|False|FALSE)$" (include "quintet.setting" (list .own "leader-elect|enable-leader-election" "")))
        (gt (int (dig "replicas" (ternary 2 1 .isAvailable) .own)) 1) }}
    {{- fail (printf "several replicas of %s would work at once: remove --leader-elect=false, or run one" .operator) }}
  {{- end }}
  {{- if and (eq .operator "capi-kubeconfig") (not (dig "openshift" "enabled" false .own))
        (or (include "quintet.setting" (list .own "cluster-operator" "")) (eq (include "quintet.setting" (list .own "token-rotation" "")) "delete")) }}
    {{- fail "--cluster-operator and --token-rotation=delete need the rights of capi-kubeconfig.openshift.enabled=true" }}
  {{- end }}
  {{- /* `helm template` has no cluster to ask, and then finds no Namespace either. */}}
  {{- $kind := get (dict
        "gitreceiver" "configbutler.ai/v1alpha3/GitReceiver"
        "ironic" "ironic.metal3.io/v1alpha1/Ironic"
        "fleet-gitops" "fleet.cattle.io/v1alpha1/GitRepo") .operator }}
  {{- if and $kind (not (dig "crds" "enabled" false .own)) (not (.root.Capabilities.APIVersions.Has $kind)) (lookup "v1" "Namespace" "" "default") }}
    {{- fail (printf "the cluster has no CRD for %s: set %s.crds.enabled=true, or apply deploy/%s/crds first" (base $kind) .operator .operator) }}
  {{- end }}
{{- end }}

# Each line that `cargo xtask gen-crds --against` may report, with the reason for it.
"Ironic v1alpha1 .spec.inspection.collectors has a narrower maxItems": &cost The API server takes the rule against line breaks only on a bounded list, and lets an unchanged value stay.
"Ironic v1alpha1 .spec.inspection.collectors[] has a narrower maxLength": *cost
"Ironic v1alpha1 .spec.inspection.vlanInterfaces has a narrower maxItems": *cost
"Ironic v1alpha1 .spec.inspection.vlanInterfaces[] has a narrower maxLength": *cost
"Ironic v1alpha1 .spec.networking.dhcp.hosts has a narrower maxItems": *cost
"Ironic v1alpha1 .spec.networking.dhcp.hosts[] has a narrower maxLength": *cost
"Ironic v1alpha1 .spec.networking.dhcp.ignore has a narrower maxItems": *cost
"Ironic v1alpha1 .spec.networking.dhcp.ignore[] has a narrower maxLength": *cost
"Ironic v1alpha1 .spec.networking.macAddresses has a narrower maxItems": *cost
"Ironic v1alpha1 .spec.networking.macAddresses[] has a narrower maxLength": *cost
"GitRepo v1alpha1 .spec.imageScanCommit could hold anything, and now has a type": &typed Fleet reads this field, and its own CRD has always demanded that type.
"GitRepo v1alpha1 .spec.imageScanInterval could hold anything, and now has a type": *typed
"Policy v1alpha1 .allowNamespaceCreation could hold anything, and now has a type": *typed
"Policy v1alpha1 .helmOp could hold anything, and now has a type": *typed

/* The kernel maps a page of code together with its neighbours. Gathering what an idle operator
   hardly runs keeps it out of memory. A pattern that matches nothing does no harm. */
SECTIONS {
  .text.rare : {
    *(.text.unlikely.*)
    /* The commands `crds` and `render` */
    *(.text.*schemars* .text.*serde_path_to_error* .text.*annotate_snippets* .text.*6render*)
    /* A kubeconfig's auth provider */
    *(.text.*regex* .text.*aho_corasick* .text.*jsonpath* .text.*pest*)
    /* Backtraces */
    *(.text.*gimli* .text.*addr2line* .text.*rustc_demangle*)
    /* The export of traces */
    *(.text.*2h2* .text.*h2..* .text.*tonic* .text.*opentelemetry_otlp* .text.*opentelemetry_proto*)
    /* Ironic's children */
    *(.text.*k8s_openapi*)
  }
} INSERT AFTER .text;

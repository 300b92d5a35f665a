apiVersion: apps/v1
kind: Deployment
metadata:
  name: OPERATOR
spec:
  template:
    spec:
      containers:
        - name: operator
          env:
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: http://jaeger.quintet-jaeger.svc:4317
            - name: OTEL_EXPORTER_OTLP_PROTOCOL
              value: grpc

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
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace

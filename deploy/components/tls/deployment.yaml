apiVersion: apps/v1
kind: Deployment
metadata:
  name: OPERATOR
spec:
  template:
    spec:
      containers:
        - name: operator
          volumeMounts:
            - name: webhook-tls
              mountPath: /etc/webhook-tls
              readOnly: true
      volumes:
        - name: webhook-tls
          secret:
            secretName: webhook-tls

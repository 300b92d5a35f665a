apiVersion: apps/v1
kind: Deployment
metadata:
  name: ironic-operator
  namespace: quintet-ironic
  labels:
    app.kubernetes.io/name: ironic-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ironic-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ironic-operator
    spec:
      serviceAccountName: ironic-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: ironic-operator:0.1.0
          args:
            - --leader-elect
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
          resources:
            requests:
              cpu: 10m
              memory: 24Mi
            limits:
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]

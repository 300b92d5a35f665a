apiVersion: apps/v1
kind: Deployment
metadata:
  name: capi-kubeconfig-operator
  namespace: quintet-capi-kubeconfig
  labels:
    app.kubernetes.io/name: capi-kubeconfig-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: capi-kubeconfig-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: capi-kubeconfig-operator
    spec:
      serviceAccountName: capi-kubeconfig-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: capi-kubeconfig-operator:0.1.0
          args:
            - --leader-elect
            - --namespace=quintet-capi-kubeconfig
            - --cluster-name=management
            - --cluster-operator=
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 9440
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
              memory: 16Mi
            limits:
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]

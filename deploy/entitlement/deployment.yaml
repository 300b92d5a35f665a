apiVersion: apps/v1
kind: Deployment
metadata:
  name: entitlement-operator
  namespace: quintet-entitlement
  labels:
    app.kubernetes.io/name: entitlement-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: entitlement-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: entitlement-operator
    spec:
      serviceAccountName: entitlement-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: entitlement-operator:0.1.0
          args:
            - --leader-elect
          env:
            - name: RUNTIME_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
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
              memory: 16Mi
            limits:
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]

apiVersion: apps/v1
kind: Deployment
metadata:
  name: gitreceiver-operator
  namespace: quintet-gitreceiver
  labels:
    app.kubernetes.io/name: gitreceiver-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: gitreceiver-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gitreceiver-operator
    spec:
      serviceAccountName: gitreceiver-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: gitreceiver-operator:0.1.0
          args:
            - --leader-elect
            - --receiver-bind-address=:9292
          ports:
            - name: receiver
              containerPort: 9292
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
          # Git hosts rarely deliver twice, so keep listening until the Service has dropped this pod.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            # Room for two bodies of --max-body-size, each also decoded from a form, and 512 connections that wait.
            limits:
              memory: 320Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]

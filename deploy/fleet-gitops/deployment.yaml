apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet-gitops-operator
  namespace: quintet-fleet-gitops
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: fleet-gitops-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleet-gitops-operator
    spec:
      serviceAccountName: fleet-gitops-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: fleet-gitops-operator:0.1.0
          args:
            - --leader-elect
            - --bundle-builder=native
          env:
            # Holds the Lease. Beside Fleet this must be Fleet's namespace, for its shared settings.
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: GITREPO_RECONCILER_WORKERS
              value: "16"
            # glibc would give each thread that builds a heap of its own, and each heap keeps its peak.
            - name: MALLOC_ARENA_MAX
              value: "1"
            # glibc's initial value. Unless it is set, each large buffer raises how much a heap may keep.
            - name: MALLOC_TRIM_THRESHOLD_
              value: "131072"
          ports:
            - name: webhook
              containerPort: 8080
            - name: metrics
              containerPort: 8081
            - name: health
              containerPort: 8082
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
              memory: 56Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # The default --cache-dir.
            - name: cache
              mountPath: /tmp
      volumes:
        - name: cache
          emptyDir:
            # The kubelet evicts a pod that passes this, so it is above the default --cache-size.
            sizeLimit: 5Gi

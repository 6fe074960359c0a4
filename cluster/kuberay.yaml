# A Ray cluster that grows to ten worker pods while sweeps need them, and shrinks to none.
# It needs the KubeRay operator, and the image of cluster/Dockerfile in a registry of yours: set `image` below.
#
#   kubectl create secret generic fuzzy-rllib-token --from-literal=token="$(openssl rand -hex 32)"
#   kubectl apply -f cluster/kuberay.yaml
#   kubectl port-forward service/fuzzy-rllib-head-svc 8265
#   export RAY_AUTH_TOKEN=$(kubectl get secret fuzzy-rllib-token -o jsonpath='{.data.token}' | base64 -d)
#   fuzzy-rllib submit sweep.yaml --address http://127.0.0.1:8265 --tracking-uri URI
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: fuzzy-rllib
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    env: &token
      - name: RAY_AUTH_MODE
        value: token
      - name: RAY_AUTH_TOKEN
        valueFrom:
          secretKeyRef: {name: fuzzy-rllib-token, key: token}
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # its cores are for the sweeps' drivers
      dashboard-host: "0.0.0.0"
      disable-usage-stats: "true"
      object-store-memory: "536870912"
    template:
      spec:
        securityContext: &unprivileged
          runAsNonRoot: true
        containers:
          - name: ray-head
            image: &image fuzzy-rllib:0.2.0
            env: *token
            ports:
              - {name: gcs, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              requests: {cpu: "2", memory: 6Gi}
              limits: {cpu: "2", memory: 6Gi}
  workerGroupSpecs:
    # Weights repeat bit for bit only on one instruction set, so give mixed hardware a `nodeSelector`.
    - groupName: cores
      replicas: 0
      minReplicas: 0
      maxReplicas: 10
      rayStartParams:
        object-store-memory: "536870912"
      template:
        spec:
          securityContext: *unprivileged
          containers:
            - name: ray-worker
              image: *image
              env: *token
              resources:
                requests: {cpu: "4", memory: 6Gi}
                limits: {cpu: "4", memory: 6Gi}

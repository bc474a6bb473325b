# Needs KubeRay 1.6 or later, a PostgreSQL server, and the image from infra/docker in a registry of yours.
#   kubectl create secret generic logit-farm \
#     --from-literal=auth_token=$(openssl rand -hex 32) --from-literal=db=postgresql://USER:PASSWORD@HOST/farm
#   kubectl create configmap logit-farm-jobs --from-file=jobs/nightly.yaml
#   kubectl apply -f infra/kuberay
# The secret may also hold `webhook` and `hf_token`. Replace logit-farm:latest with your image's name, and
# logit-farm:gpu with that of the one built with `--target gpu`.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: logit-farm
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token, secretName: logit-farm}
  # A sweep asks for the nodes that it lacks, which only version 2 of the autoscaler can be told.
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 600}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      node-ip-address: $POD_IP
      num-cpus: "0"
      include-dashboard: "false"
      object-store-memory: "268435456"
    template:
      metadata:
        labels: {app.kubernetes.io/name: logit-farm}
      spec:
        # The autoscaler runs in this pod, and needs the token of the account that KubeRay makes for it.
        automountServiceAccountToken: true
        securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
        # A Ray driver needs a node beside it, so the scheduler shares the head's processes and sockets.
        shareProcessNamespace: true
        terminationGracePeriodSeconds: 180
        containers:
          - name: ray
            image: logit-farm:latest
            env:
              - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            ports:
              - {name: gcs-server, containerPort: 6379}
            resources:
              limits: {cpu: "2", memory: 4Gi}
            # KubeRay's own probes ask the dashboard, which is off.
            readinessProbe: {tcpSocket: {port: 6379}}
            livenessProbe: {tcpSocket: {port: 6379}, initialDelaySeconds: 60, failureThreshold: 12}
            volumeMounts:
              - {name: ray, mountPath: /tmp/ray}
          - name: scheduler
            image: logit-farm:latest
            command: [farm, scheduler, /jobs/nightly.yaml]
            env:
              - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
              - {name: RAY_ADDRESS, value: "$(POD_IP):6379"}
              - {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: logit-farm, key: auth_token}}}
              - {name: FARM_DB, valueFrom: {secretKeyRef: {name: logit-farm, key: db}}}
              - {name: FARM_WEBHOOK, valueFrom: {secretKeyRef: {name: logit-farm, key: webhook, optional: true}}}
              - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: logit-farm, key: hf_token, optional: true}}}
            resources:
              limits: {cpu: "2", memory: 4Gi}
            volumeMounts:
              - {name: ray, mountPath: /tmp/ray}
              - {name: jobs, mountPath: /jobs, readOnly: true}
        volumes:
          - {name: ray, emptyDir: {}}
          - {name: jobs, configMap: {name: logit-farm-jobs}}
  # Add a group, with a nodeSelector, for each hardware class that is to be tested.
  workerGroupSpecs:
    - groupName: cpu
      replicas: 2
      minReplicas: 2
      maxReplicas: 16
      rayStartParams:
        node-ip-address: $POD_IP
        # Pods come and go; a finding should name the machine.
        node-name: $MACHINE
        node-manager-port: "6380"
        object-store-memory: "268435456"
      template:
        metadata:
          labels: {app.kubernetes.io/name: logit-farm}
        spec:
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: ray
              image: logit-farm:latest
              env:
                - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
                - {name: MACHINE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: logit-farm, key: hf_token, optional: true}}}
              resources:
                limits: {cpu: "8", memory: 32Gi}
              readinessProbe: {tcpSocket: {port: 6380}}
              livenessProbe: {tcpSocket: {port: 6380}, initialDelaySeconds: 60, failureThreshold: 12}
              volumeMounts:
                - {name: cache, mountPath: /home/farm/.cache}
          volumes:
            - {name: cache, emptyDir: {}}
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams:
        node-ip-address: $POD_IP
        # Pods come and go; a finding should name the machine.
        node-name: $MACHINE
        node-manager-port: "6380"
        object-store-memory: "268435456"
      template:
        metadata:
          labels: {app.kubernetes.io/name: logit-farm}
        spec:
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: logit-farm:gpu
              env:
                - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
                - {name: MACHINE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: logit-farm, key: hf_token, optional: true}}}
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
              readinessProbe: {tcpSocket: {port: 6380}}
              livenessProbe: {tcpSocket: {port: 6380}, initialDelaySeconds: 60, failureThreshold: 12}
              volumeMounts:
                - {name: cache, mountPath: /home/farm/.cache}
          volumes:
            - {name: cache, emptyDir: {}}

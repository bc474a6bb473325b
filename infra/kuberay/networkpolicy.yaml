# Only the farm's own pods may reach its Ray ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: logit-farm
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: logit-farm}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: logit-farm}

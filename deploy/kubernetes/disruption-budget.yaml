apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: convd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: convd

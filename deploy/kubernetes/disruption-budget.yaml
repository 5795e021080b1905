apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toolcell
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: toolcell }

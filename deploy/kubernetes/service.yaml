apiVersion: v1
kind: Service
metadata:
  name: toolcell
spec:
  selector: { app.kubernetes.io/name: toolcell }
  ports:
    - { name: http, port: 8722, targetPort: http }

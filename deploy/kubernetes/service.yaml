apiVersion: v1
kind: Service
metadata:
  name: convd
spec:
  ports:
    - {name: http, port: 2668, targetPort: http}

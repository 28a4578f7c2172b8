# openssl rand -hex 32 > deploy/kubernetes/tokens
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: convd
    includeSelectors: true
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
# The Secret's name carries a hash of the tokens, so changing them rolls the pods.
secretGenerator:
  - name: convd-tokens
    files: [tokens]
images:
  - name: convd
    newName: convd # Where you pushed the image.
    newTag: 0.2.0

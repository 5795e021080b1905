apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
# Its name follows its content, so an edit rolls the replicas.
configMapGenerator:
  - name: toolcell
    files:
      - toolcell.toml
images:
  - name: toolcell
    newName: registry.example.com/toolcell
    newTag: 0.1.0

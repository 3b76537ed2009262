apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# To be scraped, also apply ../podmonitor.yaml.
resources:
  - deployment.yaml

# The name gets a hash of the file, so that a change to it rolls the pods.
configMapGenerator:
  - name: pgtally
    files:
      - pgtally.toml

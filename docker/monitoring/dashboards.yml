apiVersion: 1
providers:
  - name: indextts-triton
    options:
      path: /dashboards

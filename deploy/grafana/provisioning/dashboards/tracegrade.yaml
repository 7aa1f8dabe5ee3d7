{
  "apiVersion": 1,
  "providers": [
    {
      "name": "tracegrade",
      "folder": "tracegrade",
      "options": {
        "path": "/etc/grafana/dashboards"
      }
    }
  ]
}

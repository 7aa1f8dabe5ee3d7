{
  "apiVersion": 1,
  "datasources": [
    {
      "name": "tracegrade",
      "type": "grafana-clickhouse-datasource",
      "uid": "tracegrade-clickhouse",
      "jsonData": {
        "host": "clickhouse",
        "port": 9000,
        "protocol": "native",
        "username": "grafana",
        "defaultDatabase": "tracegrade"
      },
      "secureJsonData": {
        "password": "$CLICKHOUSE_GRAFANA_PASSWORD"
      }
    }
  ]
}

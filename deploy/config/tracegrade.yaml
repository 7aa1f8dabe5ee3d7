# The config of every service in compose.yaml. Your own graders' files can sit beside it.
public_url: http://localhost:8080
retention_days: 90

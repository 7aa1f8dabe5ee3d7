<!-- Left alone, ClickHouse's logs about itself outgrow the data. Only slow queries and errors are kept. -->
<clickhouse>
    <logger>
        <level>warning</level>
        <console>true</console>
        <size>50M</size>
        <count>3</count>
    </logger>
    <query_log>
        <ttl>event_date + INTERVAL 7 DAY DELETE</ttl>
    </query_log>
    <error_log>
        <ttl>event_date + INTERVAL 7 DAY DELETE</ttl>
    </error_log>
    <asynchronous_insert_log remove="remove"/>
    <asynchronous_metric_log remove="remove"/>
    <background_schedule_pool_log remove="remove"/>
    <metric_log remove="remove"/>
    <opentelemetry_span_log remove="remove"/>
    <part_log remove="remove"/>
    <processors_profile_log remove="remove"/>
    <query_metric_log remove="remove"/>
    <query_thread_log remove="remove"/>
    <query_views_log remove="remove"/>
    <text_log remove="remove"/>
    <trace_log remove="remove"/>
</clickhouse>

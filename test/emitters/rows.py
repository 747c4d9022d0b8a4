"""Turns the envelopes that an Azure Monitor exporter posts into rows, under the names that a resource query uses."""

from datetime import datetime

TABLES = {
    "RequestData": ("requests", "request"),
    "RemoteDependencyData": ("dependencies", "dependency"),
    "MessageData": ("traces", "trace"),
    "EventData": ("customEvents", "customEvent"),
    "ExceptionData": ("exceptions", "exception"),
}
TAG_COLUMNS = {
    "ai.operation.id": "operation_Id",
    "ai.operation.parentId": "operation_ParentId",
    "ai.operation.name": "operation_Name",
    "ai.cloud.role": "cloud_RoleName",
    "ai.session.id": "session_Id",
    "ai.user.id": "user_Id",
    "ai.user.authUserId": "user_AuthenticatedId",
    "ai.application.ver": "application_Version",
    "ai.internal.sdkVersion": "sdkVersion",
}
FIELD_COLUMNS = {
    **{name: name for name in ("id", "name", "type", "target", "data", "url", "source", "message", "resultCode")},
    "responseCode": "resultCode",
    "measurements": "customMeasurements",
    "properties": "customDimensions",
}
SEVERITIES = ["Verbose", "Information", "Warning", "Error", "Critical"]


def parse_duration(text):
    """Reads [days.]hours:minutes:seconds as milliseconds."""
    hours, minutes, seconds = text.split(":")
    days, _, hours = hours.rpartition(".")
    return round((((int(days or 0) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(seconds)) * 1000, 3)


def make_row(envelope):
    """Returns the row with its `table`, or None for a metric."""
    if envelope["data"]["baseType"] not in TABLES:
        return None
    table, item_type = TABLES[envelope["data"]["baseType"]]
    data, tags = envelope["data"]["baseData"], envelope["tags"]
    row = {
        "table": table,
        "timestamp": round(datetime.fromisoformat(envelope["time"]).timestamp() * 1000, 3),
        "itemType": item_type,
        "itemCount": round(100 / envelope.get("sampleRate", 100)),
        **{column: tags[tag] for tag, column in TAG_COLUMNS.items() if tags.get(tag)},
    }
    if "duration" in data:
        # The service gives a root span the trace id as its parent.
        row.setdefault("operation_ParentId", row["operation_Id"])
        row.update(duration=parse_duration(data["duration"]), success=str(data["success"]))
    if (severity := data.get("severityLevel")) is not None:
        row["severityLevel"] = SEVERITIES.index(severity) if severity in SEVERITIES else int(severity)
    if data.get("exceptions"):
        row.update(type=data["exceptions"][0].get("typeName"), outerMessage=data["exceptions"][0].get("message"))
    return row | {column: data[field] for field, column in FIELD_COLUMNS.items() if data.get(field)}

// The tables of an Application Insights resource, under the names that a resource query uses.
const COMMON =
  "timestamp:datetime, itemType:string, customDimensions:dynamic, customMeasurements:dynamic, operation_Name:string, " +
  "operation_Id:string, operation_ParentId:string, cloud_RoleName:string, cloud_RoleInstance:string, " +
  "session_Id:string, user_Id:string, user_AuthenticatedId:string, " +
  "application_Version:string, sdkVersion:string, itemCount:int, _ResourceId:string";
const SPAN = `${COMMON}, id:string, name:string, success:string, resultCode:string, duration:real`;

export const SCHEMAS = {
  requests: `(${SPAN}, url:string, source:string)`,
  dependencies: `(${SPAN}, target:string, type:string, data:string)`,
  traces: `(${COMMON}, message:string, severityLevel:int)`,
  customEvents: `(${COMMON}, name:string)`,
  customMetrics: `(${COMMON}, name:string, value:real)`,
  exceptions: `(${COMMON}, type:string, outerMessage:string, severityLevel:int)`,
};

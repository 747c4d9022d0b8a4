// A step of its own, because a module's scope must be known when its parent starts, and this id is looked up.
param workspaceId string
param jobPrincipalId string
param projectPrincipalIds array
param roleIds array

var path = split(workspaceId, '/')

resource workspace 'Microsoft.OperationalInsights/workspaces@2023-09-01' existing = {
  scope: resourceGroup(path[2], path[4])
  name: path[8]
}

// The job queries through Application Insights, so it needs a role here only if the workspace insists on one.
var resourceRolesSuffice = workspace.properties.?features.?enableLogAccessUsingOnlyResourcePermissions ?? false

// In DataActionsOnly mode, the reader roles give no rows and no error. The docs write it as text, the portal as true.
var dataActionsOnly = contains(
  ['true', 'dataactionsonly'],
  toLower(string(any(workspace.properties).?features.?dataAuthorizationMode ?? ''))
)
var dataRoleIds = dataActionsOnly ? [loadJsonContent('ids.json')['Log Analytics Data Reader']] : []

module roles 'workspace.bicep' = {
  scope: resourceGroup(path[2], path[4])
  name: '${deployment().name}-roles'
  params: {
    name: path[8]
    principalIds: concat(projectPrincipalIds, resourceRolesSuffice && !dataActionsOnly ? [] : [jobPrincipalId])
    roleIds: concat(roleIds, dataRoleIds)
  }
}

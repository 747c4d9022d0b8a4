// The roles for one Application Insights resource, and for the Foundry project that judges its traces, if one does.
param projectId string
param appInsightsId string
param jobPrincipalId string
param includeProject bool
param readProtectedContent bool

var ids = loadJsonContent('ids.json')
var appInsightsPath = split(appInsightsId, '/')

module project '../modules/project.bicep' = if (!empty(projectId)) {
  name: '${deployment().name}-project'
  params: { projectId: projectId }
}

module foundry 'judge.bicep' = if (!empty(projectId)) {
  name: '${deployment().name}-foundry'
  params: {
    accountId: projectId
    principalId: jobPrincipalId
    roleId: ids['Foundry User']
  }
}

var protectedRoleIds = readProtectedContent ? [ids['Privileged Monitoring Data Reader']] : []
var roleIds = concat([ids['Log Analytics Reader']], protectedRoleIds)
// Microsoft's starter template gives the project Log Analytics Reader here, and Azure refuses to assign a role twice.
// Monitoring Reader allows the same reads on this resource.
var projectRoleIds = concat([ids['Monitoring Reader']], protectedRoleIds)
var projectPrincipalIds = includeProject && !empty(projectId) ? [project.outputs.principalId] : []

module appInsights 'app-insights.bicep' = {
  scope: resourceGroup(appInsightsPath[2], appInsightsPath[4])
  name: '${deployment().name}-traces'
  params: {
    name: appInsightsPath[8]
    grants: concat(
      map(roleIds, id => { principalId: jobPrincipalId, roleId: id }),
      flatten(map(projectPrincipalIds, who => map(projectRoleIds, id => { principalId: who, roleId: id })))
    )
  }
}

module workspace 'linked-workspace.bicep' = {
  name: '${deployment().name}-link'
  params: {
    workspaceId: appInsights.outputs.workspaceId
    jobPrincipalId: jobPrincipalId
    projectPrincipalIds: projectPrincipalIds
    roleIds: roleIds
  }
}

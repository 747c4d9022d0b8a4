param name string
@description('Each is a { principalId, roleId }.')
param grants array

resource component 'Microsoft.Insights/components@2020-02-02' existing = {
  name: name
}

resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for grant in grants: {
    scope: component
    name: guid(toLower(component.id), grant.principalId, grant.roleId)
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', grant.roleId)
      principalId: grant.principalId
      principalType: 'ServicePrincipal'
    }
  }
]

output workspaceId string = component.properties.WorkspaceResourceId

// What writing scores to the Application Insights resource of the traces needs: the role, and a workbook to see them in.
param name string
param location string
param tags object
param appInsightsId string
param jobPrincipalId string
param grantRole bool

var path = split(appInsightsId, '/')

module role '../roles/app-insights.bicep' = if (grantRole) {
  scope: resourceGroup(path[2], path[4])
  name: '${deployment().name}-role'
  params: {
    name: path[8]
    grants: [{ principalId: jobPrincipalId, roleId: loadJsonContent('../roles/ids.json')['Monitoring Metrics Publisher'] }]
  }
}

resource workbook 'Microsoft.Insights/workbooks@2022-04-01' = {
  name: guid(name, appInsightsId)
  location: location
  tags: tags
  kind: 'shared'
  properties: {
    displayName: 'Spotcheck'
    category: 'workbook'
    // The parameter is a resource ID, which the linter cannot tell through toLower.
    #disable-next-line use-resource-id-functions
    sourceId: toLower(appInsightsId)
    serializedData: string(loadJsonContent('../workbook.json'))
  }
}

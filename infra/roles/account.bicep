// On a Foundry or Azure OpenAI account. A role on a project alone does not cover the calls to the judge model.
param name string
param principalId string
param roleId string

resource account 'Microsoft.CognitiveServices/accounts@2023-05-01' existing = {
  name: name
}

resource assignment 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: account
  name: guid(toLower(account.id), principalId, roleId)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roleId)
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

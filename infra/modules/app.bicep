param name string
param location string
param tags object
param maxInstances int
param identityId string
param signInIdentityId string
param clientId string
param storageName string
param packageContainer string
param monitoringName string
param agents array
param defaults object
param settings object
@secure()
param webhookUrl string
@secure()
param agentWebhooks object
param appInsightsId string
param writeScores bool

resource storage 'Microsoft.Storage/storageAccounts@2023-05-01' existing = {
  name: storageName
}

resource monitoring 'Microsoft.Insights/components@2020-02-02' existing = {
  name: monitoringName
}

var tracesPath = split(appInsightsId, '/')

// Read here and not passed in, so that its connection string is in no deployment's parameters or outputs.
resource traces 'Microsoft.Insights/components@2020-02-02' existing = if (writeScores) {
  scope: resourceGroup(tracesPath[2], tracesPath[4])
  name: tracesPath[8]
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  tags: tags
  kind: 'functionapp'
  sku: { tier: 'FlexConsumption', name: 'FC1' }
  properties: { reserved: true }
}

var endpoints = storage.properties.primaryEndpoints

var allSettings = union(agentWebhooks, settings, {
  // Made into text only here: between templates, text in square brackets can be taken for an expression.
  SPOTCHECK_AGENTS: empty(agents) ? '' : string(agents)
  SPOTCHECK_DEFAULTS: empty(defaults) ? '' : string(defaults)
  SPOTCHECK_WEBHOOK_URL: webhookUrl
  SPOTCHECK_SCORES_CONNECTION_STRING: writeScores ? '${traces.properties.ConnectionString};Authorization=AAD' : ''
  AZURE_TOKEN_CREDENTIALS: 'ManagedIdentityCredential'
  AZURE_CLIENT_ID: clientId
  AzureWebJobsStorage__accountName: storage.name
  AzureWebJobsStorage__blobServiceUri: endpoints.blob
  AzureWebJobsStorage__queueServiceUri: endpoints.queue
  AzureWebJobsStorage__tableServiceUri: endpoints.table
  AzureWebJobsStorage__credential: 'managedidentity'
  AzureWebJobsStorage__clientId: clientId
  APPLICATIONINSIGHTS_CONNECTION_STRING: monitoring.properties.ConnectionString
  APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'ClientId=${clientId};Authorization=AAD'
})

resource app 'Microsoft.Web/sites@2023-12-01' = {
  name: name
  location: location
  tags: union(tags, { 'azd-service-name': 'job' })
  kind: 'functionapp,linux'
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: union({ '${identityId}': {} }, empty(signInIdentityId) ? {} : { '${signInIdentityId}': {} })
  }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    keyVaultReferenceIdentity: identityId
    siteConfig: {
      minTlsVersion: '1.2'
      appSettings: map(
        filter(items(allSettings), setting => !empty(setting.value)),
        setting => { name: setting.key, value: setting.value }
      )
    }
    functionAppConfig: {
      runtime: { name: 'node', version: '24' }
      scaleAndConcurrency: { instanceMemoryMB: 2048, maximumInstanceCount: maxInstances }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: '${endpoints.blob}${packageContainer}'
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identityId }
        }
      }
    }
  }
}

output name string = app.name

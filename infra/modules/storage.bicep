// One account for the Functions host, the queues, the results and the state. It takes Entra identities only.
param name string
param location string
param tags object
param retentionDays int
param jobPrincipalId string
param resultReaders array

var roleIds = loadJsonContent('../roles/ids.json')

resource account 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: name
  location: location
  tags: tags
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowSharedKeyAccess: false
    allowBlobPublicAccess: false
    defaultToOAuthAuthentication: true
    supportsHttpsTrafficOnly: true
    minimumTlsVersion: 'TLS1_2'
  }
}

resource blobs 'Microsoft.Storage/storageAccounts/blobServices@2023-05-01' = {
  parent: account
  name: 'default'

  resource results 'containers' = {
    name: 'spotcheck-results'
  }

  resource state 'containers' = {
    name: 'spotcheck-state'
  }

  resource package 'containers' = {
    name: 'app-package'
  }
}

resource queues 'Microsoft.Storage/storageAccounts/queueServices@2023-05-01' = {
  parent: account
  name: 'default'

  resource queue 'queues' = [
    for queueName in ['spotcheck-runs', 'spotcheck-runs-poison', 'spotcheck-windows', 'spotcheck-windows-poison']: {
      name: queueName
    }
  ]
}

// What quotes users ages out: runs, and the rollups with excerpts of them. An agent's daily numbers, latest result,
// status and cursor must outlive a long pause.
resource retention 'Microsoft.Storage/storageAccounts/managementPolicies@2023-05-01' = {
  parent: account
  name: 'default'
  properties: {
    policy: {
      rules: [
        {
          name: 'oldruns'
          type: 'Lifecycle'
          enabled: true
          definition: {
            filters: {
              blobTypes: ['blockBlob']
              prefixMatch: [
                '${blobs::results.name}/runs/'
                '${blobs::results.name}/rollups/days/'
                '${blobs::results.name}/rollups/adhoc/'
                '${blobs::results.name}/rollups/views/'
              ]
            }
            actions: { baseBlob: { delete: { daysAfterModificationGreaterThan: retentionDays } } }
          }
        }
      ]
    }
  }
}

// On the account, because the host makes containers and tables of its own there.
resource jobRoles 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for role in ['Storage Blob Data Owner', 'Storage Queue Data Contributor', 'Storage Table Data Contributor']: {
    scope: account
    name: guid(account.id, jobPrincipalId, roleIds[role])
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roleIds[role])
      principalId: jobPrincipalId
      principalType: 'ServicePrincipal'
    }
  }
]

var readerRoleId = roleIds['Storage Blob Data Reader']

resource readerRoles 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for principalId in resultReaders: {
    scope: blobs::results
    name: guid(blobs::results.id, principalId, readerRoleId)
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', readerRoleId)
      principalId: principalId
    }
  }
]

output name string = account.name
output packageContainer string = blobs::package.name

// Makes the app setting that refers to an existing Key Vault secret, and lets the job read that secret.
param id string
param jobPrincipalId string
param grantRole bool

var path = split(id, '/')

module role '../roles/secret.bicep' = if (grantRole) {
  scope: resourceGroup(path[2], path[4])
  name: '${deployment().name}-role'
  params: { vaultName: path[8], name: path[10], principalId: jobPrincipalId }
}

output reference string = '@Microsoft.KeyVault(VaultName=${path[8]};SecretName=${path[10]})'

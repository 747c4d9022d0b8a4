// The job's role on the account of a model that judges. A module of its own, so that an empty id is never split.
@description('The id of the account, or of a project in it.')
param accountId string
param principalId string
param roleId string

var path = split(accountId, '/')

module account 'account.bicep' = {
  scope: resourceGroup(path[2], path[4])
  name: '${deployment().name}-role'
  params: { name: path[8], principalId: principalId, roleId: roleId }
}

name: spotcheck
requiredVersions:
  # Before 1.24.1, `azd down` also deletes the resource groups that a template only refers to, which here hold your
  # Foundry project and your Application Insights resource (Azure/azure-dev issue 2916).
  azd: ">= 1.24.1"
services:
  job:
    project: .
    host: function
    language: js
    # The package is built here and needs nothing installed in Azure.
    dist: build/app
    remoteBuild: false
    hooks:
      prepackage:
        posix:
          shell: sh
          run: npm run package
        windows:
          shell: pwsh
          run: npm run package

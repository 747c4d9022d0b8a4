import { blobStores } from "../../../src/storage/azure.ts";
import { testStoreContract } from "../../storage/contract.ts";
import { freshAccount } from "../../support/accounts.ts";

testStoreContract(async () => blobStores({ connectionString: await freshAccount() }));

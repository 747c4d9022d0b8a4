// scripts/build-page.mjs makes page-bundle.js from page/.
export const script: string;
export const style: string;

// scripts/build-page.mjs makes page-bundle.js from page/.
export const script: string;
export const style: string;
export const reviewScript: string;
export const reviewStyle: string;

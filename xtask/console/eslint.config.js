// Its paths are from the workspace's root, where `cargo xtask console` runs it.
'use strict';

const { configs } = require('@eslint/js');
const globals = require('globals');

module.exports = [
  configs.recommended,
  { files: ['crates/**'], languageOptions: { globals: globals.browser } },
  // The tests run in Node.js, and hand some functions to a page.
  { files: ['xtask/**'], languageOptions: { sourceType: 'commonjs', globals: { ...globals.node, ...globals.browser } } },
];

'use strict';

const { configs } = require('@eslint/js');
const globals = require('globals');

// The test runs in Node.js, and hands some functions to a page.
module.exports = [configs.recommended, { languageOptions: { sourceType: 'commonjs', globals: { ...globals.node, ...globals.browser } } }];

// usage: node fetch.js URL
fetch(process.argv[2]).then(async response => console.log(response.status, await response.text()));

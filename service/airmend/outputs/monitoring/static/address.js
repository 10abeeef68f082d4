// The page's address holds the picked station and pollutant, so that links and the Back button work.

const fields = (address) => Object.fromEntries(new URLSearchParams(address.hash.slice(1)));

export const picked = (field, address = location) => fields(address)[field];
export const linkTo = (changes) => `#${new URLSearchParams({ ...fields(location), ...changes })}`;

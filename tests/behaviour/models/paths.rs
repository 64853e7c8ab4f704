//! A path is a value that can be copied, kept in a constant and returned.

use atomdoc::{
    Field, Result,
    marker::{Any, Dot, Element, Inside},
    prelude::*,
};

#[derive(Serialize, Deserialize, Embedded)]
struct Address {
    city: String,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "shops")]
struct Shop {
    #[serde(rename = "_id")]
    id: i32,
    main: Option<Address>,
    branches: Vec<Address>,
}

const CITY: Field<Shop, String, Dot<Inside<Shop_main>, Address_city>> =
    Shop::MAIN.dot(Address::CITY);

const fn branch_city() -> Field<Shop, String, Dot<Element<Shop_branches, Any>, Address_city>> {
    Shop::BRANCHES.any().dot(Address::CITY)
}

#[atomdoc::test]
async fn a_kept_path_filters_sorts_and_writes(db: Database) -> Result<()> {
    let (shops, address) =
        (db.repository::<Shop>().await?, |city: &str| Address { city: city.into() });
    shops
        .insert_one(&Shop { id: 1, main: Some(address("Bern")), branches: vec![address("Oslo")] })
        .await?;
    shops.update_one(CITY.eq("Bern"), Shop::update().set(CITY, "Rome")).await?;
    let branch = branch_city();
    assert_eq!(shops.find(branch.eq("Oslo") & !branch.eq("Rome")).sort(CITY.asc()).await?.len(), 1);
    assert_eq!(shops.distinct(CITY, Filter::all()).await?, ["Rome"]);
    Ok(())
}

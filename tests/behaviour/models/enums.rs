//! Enums inside documents. Each test runs once for each way to tag them.

use std::{collections::BTreeMap, net::IpAddr};

use atomdoc::{Result, bson::doc, prelude::*};

use crate::support::{fails, seeded, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Reason {
    code: i32,
    #[serde(default)]
    text: String,
}

macro_rules! tagged {
    ($module:ident: $($tagging:tt)*) => {mod $module {
        use super::*;

        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
        #[serde($($tagging)* rename_all = "snake_case", rename_all_fields = "camelCase")]
        enum State {
            Placed { at: i64 },
            #[serde(rename = "sent")]
            Dispatched { at: i64, courier_id: i64, note: Option<String> },
            PaidOut {
                #[document(set_on_insert)]
                payee: String,
                #[document(inc)]
                cents: i32,
            },
            Cancelled(Reason),
            Done,
            #[serde(other)]
            Unknown,
        }

        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
        #[document(collection = "orders", index(Self::STATE.dot(State::AT)))]
        #[document(unique(Self::STATE.dot(State::COURIER_ID)))]
        struct Order {
            #[serde(rename = "_id")]
            id: i32,
            state: State,
            #[serde(default)]
            history: Vec<State>,
            #[document(version)]
            version: i32,
        }

        fn dispatched(at: i64, courier_id: i64) -> State {
            State::Dispatched { at, courier_id, note: None }
        }

        fn paid(payee: &str, cents: i32) -> State {
            State::PaidOut { payee: payee.into(), cents }
        }

        async fn orders(db: &Database) -> Result<Repository<Order>> {
            let cancelled = State::Cancelled(Reason { code: 4, text: "late".into() });
            let states = [State::Placed { at: 30 }, dispatched(20, 7), paid("ada", 5), cancelled, State::Done, State::Placed { at: 10 }];
            let all = (1..).zip(states.clone()).map(|(id, state)| Order { id, state, history: states.to_vec(), version: 1 });
            let orders = db.repository::<Order>().await?;
            orders.insert_many(all).await?;
            Ok(orders)
        }

        async fn ids(orders: &Repository<Order>, filter: Filter<Order>) -> Result<Vec<i32>> {
            Ok(orders.find(filter).sort(Order::ID.asc()).await?.iter().map(|it| it.id).collect())
        }

        async fn state(orders: &Repository<Order>, id: i32) -> Result<State> {
            Ok(orders.get(Order::by_id(id)).required().await?.state)
        }

        #[atomdoc::test]
        async fn filters_reach_variants_and_their_fields(db: Database) -> Result<()> {
            let orders = orders(&db).await?;
            let reason = Order::STATE.dot(State::CANCELLED);
            for (filter, expected) in [
                (Order::STATE.is(State::PLACED), vec![1, 6]),
                (Order::STATE.is(State::DONE) | Order::STATE.is(State::CANCELLED), vec![4, 5]),
                (Order::STATE.is(State::UNKNOWN), vec![]),
                (Order::STATE.dot(State::AT).lt(25), vec![2, 6]),
                (Order::STATE.dot(State::AT).ne(20), vec![1, 3, 4, 5, 6]),
                (Order::STATE.dot(State::COURIER_ID).eq(7), vec![2]),
                (reason.dot(Reason::CODE).eq(4), vec![4]),
                (reason.dot(Reason::TEXT).eq(""), vec![]),
                (reason.eq(Reason { code: 4, text: "late".into() }), vec![4]),
                (Order::STATE.is_in([State::Done, dispatched(20, 7)]), vec![2, 5]),
                (Order::HISTORY.elem_match(!Filter::is(State::DONE) & State::AT.gt(30)), vec![]),
                (Order::HISTORY.any().dot(State::AT).eq(20) & Order::ID.lt(3), vec![1, 2]),
            ] {
                assert_eq!(ids(&orders, filter.clone()).await?, expected, "{filter}");
            }
            let plan = orders.find(Order::STATE.dot(State::AT).eq(20)).explain().await?;
            assert!(!plan.indexes.is_empty());
            Ok(())
        }

        #[atomdoc::test]
        async fn fields_sort_page_and_group_as_options(db: Database) -> Result<()> {
            #[derive(Debug, PartialEq, Deserialize, Embedded)]
            struct Row {
                at: Option<i64>,
                count: u32,
            }
            let (orders, at) = (orders(&db).await?, Order::STATE.dot(State::AT));
            let find = || orders.find(Filter::all()).sort(at.desc().then(Order::ID.asc()));
            assert_eq!(Vec::from_iter(find().await?.iter().map(|it| it.id)), [1, 2, 6, 3, 4, 5]);
            let first = find().page(2, None).await?;
            let second = find().page(2, first.next).await?;
            assert_eq!(Vec::from_iter(second.items.iter().map(|it| it.id)), [6, 3]);
            let oldest = orders.find_one(Order::STATE.is(State::PLACED)).sort(at.asc()).required().await?;
            assert_eq!(oldest.id, 6);

            let group = Group::new().by(Row::AT, at).count(Row::COUNT);
            let rows = orders.aggregate(Filter::all()).group(group).sort(Row::AT.asc()).await?;
            assert_eq!(rows[..2], [Row { at: None, count: 3 }, Row { at: Some(10), count: 1 }]);
            assert_eq!(orders.distinct(at, Filter::all()).await?, [10, 20, 30]);
            Ok(())
        }

        #[atomdoc::test]
        async fn a_write_needs_a_variant_that_has_the_field(db: Database) -> Result<()> {
            let (orders, at) = (orders(&db).await?, Order::STATE.dot(State::AT));
            let before = stored(&orders).await?;
            let update = || Order::update().dynamic();
            for update in [
                update().set(at, 1),
                update().unset(Order::STATE.dot(State::NOTE)),
                update().inc(Order::STATE.dot(State::CENTS), 1),
                update().set(Order::STATE.dot(State::CANCELLED).dot(Reason::CODE), 1),
                update().set(Order::HISTORY.each().dot(State::AT), 1),
            ] {
                fails(orders.update_one(Order::by_id(5), update.clone()).await, ErrorKind::PreconditionFailed);
                fails(orders.update_many(Filter::all(), update).await, ErrorKind::PreconditionFailed);
            }
            assert_eq!(stored(&orders).await?, before);

            orders.update_many(at.gte(20), Order::update().max(at, 25)).await?;
            assert_eq!(state(&orders, 1).await?, State::Placed { at: 30 });
            assert_eq!(state(&orders, 2).await?, dispatched(25, 7));
            orders.update_one(Order::by_id(3), Order::update().dec(Order::STATE.dot(State::CENTS), 2)).await?;
            assert_eq!(state(&orders, 3).await?, paid("ada", 3));
            let placed = Order::HISTORY.filtered(Filter::is(State::PLACED)).dot(State::AT);
            let order = orders.find_one_and_update(Order::by_id(5), Order::update().set(placed, 0)).required().await?;
            assert_eq!(order.history[..2], [State::Placed { at: 0 }, dispatched(20, 7)]);
            Ok(())
        }

        #[atomdoc::test]
        async fn a_state_machine_is_one_call(db: Database) -> Result<()> {
            let orders = orders(&db).await?;
            let dispatch = |id, courier| {
                let next = Order::update().set(Order::STATE, dispatched(40, courier));
                orders.update_one(Order::by_id(id), next).only_if(Order::STATE.is(State::PLACED))
            };
            dispatch(1, 8).await?;
            assert_eq!(state(&orders, 1).await?, dispatched(40, 8));
            fails(dispatch(1, 9).await, ErrorKind::PreconditionFailed);
            fails(dispatch(6, 8).await, ErrorKind::DuplicateKey);
            Ok(())
        }

        #[atomdoc::test]
        async fn roles_hold_inside_a_variant(db: Database) -> Result<()> {
            let orders = orders(&db).await?;
            let set = |id, state| orders.update_one(Order::by_id(id), Order::update().set(Order::STATE, state));
            fails(set(3, paid("eve", 999)).await, ErrorKind::PreconditionFailed);
            let upsert = Order::update().set(Order::STATE, paid("eve", 999));
            fails(orders.upsert(Order::by_id(3), upsert.clone()).await, ErrorKind::PreconditionFailed);
            assert!(orders.upsert(Order::by_id(9), upsert).await?.inserted());

            let mut order = orders.get(Order::by_id(3)).required().await?;
            order.state = paid("ada", 999);
            fails(orders.save(&mut order).await, ErrorKind::InvalidInput);
            orders.upsert_document(&order).await?;
            assert_eq!(state(&orders, 3).await?, paid("ada", 5));
            let in_list = orders.modify(Order::by_id(3), |it| it.history[2] = paid("eve", 5));
            fails(in_list.await, ErrorKind::InvalidInput);

            set(3, State::Done).await?;
            set(3, paid("eve", 1)).await?;
            orders.modify(Order::by_id(3), |it| it.state = State::Placed { at: 1 }).await?;
            assert_eq!(ids(&orders, Order::STATE.dot(State::CENTS).gte(0)).await?, [9]);
            assert_eq!(state(&orders, 3).await?, State::Placed { at: 1 });
            Ok(())
        }
    }};
}

tagged!(externally:);
tagged!(internally: tag = "kind",);
tagged!(adjacently: tag = "t", content = "c",);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(tag = "kind")]
enum Step {
    Login {
        at: i64,
        ip: Option<IpAddr>,
    },
    Typed {
        at: String,
        reason: String,
    },
    Reason(Reason),
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "visits", index(Self::STEP.dot(Step::KIND)))]
struct Visit {
    #[serde(rename = "_id")]
    id: i32,
    step: Step,
    #[serde(default)]
    name: String,
    #[serde(default)]
    #[document(version)]
    version: i32,
}

#[atomdoc::test]
async fn fields_of_one_name_and_two_types_stay_apart(db: Database) -> Result<()> {
    let documents = [
        doc! { "_id": 1, "step": { "kind": "Login", "at": 5 } },
        doc! { "_id": 2, "step": { "kind": "Typed", "at": "noon", "reason": "why" } },
        doc! { "_id": 3, "step": { "kind": "Reason", "code": 1, "at": 1 } },
        doc! { "_id": 4, "step": { "kind": "Typed", "at": "dawn", "reason": "" } },
    ];
    let visits = seeded::<Visit>(&db, documents).await?;
    let (number, text) = (Visit::STEP.dot(Step::LOGIN_AT), Visit::STEP.dot(Step::TYPED_AT));
    assert_eq!(visits.count(number.lt(9)).await?, 1);
    assert_eq!(visits.count(Visit::STEP.dot(Step::TYPED_REASON).eq("why")).await?, 1);
    let sorted = visits.find(Filter::all()).sort(number.desc().then(text.desc())).await?;
    assert_eq!(Vec::from_iter(sorted.iter().map(|it| it.id)), [1, 2, 4, 3]);

    let kinds = visits.distinct(Visit::STEP.dot(Step::KIND), Filter::all()).await?;
    assert_eq!(kinds, ["Login", "Reason", "Typed"]);
    assert_eq!(visits.find(Visit::STEP.is(Step::LOGIN)).explain().await?.indexes, ["step.kind_1"]);
    Ok(())
}

#[atomdoc::test]
async fn an_unknown_variant_is_found_and_kept(db: Database) -> Result<()> {
    let newer = doc! { "kind": "Scanned", "at": 1, "device": "door" };
    let known = doc! { "kind": "Login", "at": 1, "agent": "curl" };
    let documents = [doc! { "_id": 1, "step": &newer }, doc! { "_id": 2, "step": known }];
    let visits = seeded::<Visit>(&db, documents).await?;
    for filter in [Visit::STEP.is(Step::UNKNOWN), Visit::STEP.eq(Step::Unknown)] {
        assert_eq!(visits.find(filter).await?.len(), 1);
    }
    let renamed = visits.modify(Visit::by_id(1), |it| it.name = "ada".into()).await?;
    visits.upsert_document(&renamed).await?;
    visits.modify(Visit::by_id(2), |it| it.step = Step::Login { at: 2, ip: None }).await?;
    let after = stored(&visits).await?;
    assert_eq!(after[0].get_document("step").ok(), Some(&newer));
    assert_eq!(
        after[1].get_document("step").ok(),
        Some(&doc! { "kind": "Login", "at": 2_i64, "agent": "curl" })
    );
    Ok(())
}

#[atomdoc::test]
async fn a_leaf_that_a_tagged_enum_cannot_read_is_refused(db: Database) -> Result<()> {
    let visits =
        seeded::<Visit>(&db, [doc! { "_id": 1, "step": { "kind": "Login", "at": 1 } }]).await?;
    let update = Visit::update().set(Visit::STEP.dot(Step::IP), IpAddr::from([10, 0, 0, 1]));
    fails(visits.update_one(Visit::by_id(1), update).await, ErrorKind::InvalidInput);
    visits.get(Visit::by_id(1)).required().await.map(drop)
}

#[atomdoc::test]
async fn a_map_key_cannot_overwrite_the_tag(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Embedded)]
    #[serde(tag = "kind")]
    enum Detail {
        Labels(BTreeMap<String, String>),
        Nothing,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "notes")]
    struct Note {
        #[serde(rename = "_id")]
        id: i32,
        detail: Detail,
    }
    let notes = seeded::<Note>(&db, [doc! { "_id": 1, "detail": { "kind": "Labels" } }]).await?;
    let before = stored(&notes).await?;
    let update = Note::update().set(Note::DETAIL.dot(Detail::LABELS).key("kind"), "Nothing");
    let error = fails(notes.update_one(Note::by_id(1), update).await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("key"), "{error}");
    assert_eq!(stored(&notes).await?, before);
    Ok(())
}

#[atomdoc::test]
async fn a_flattened_enum_changes_all_its_fields_at_once(db: Database) -> Result<()> {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "flat")]
    struct Flat {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(flatten)]
        step: Step,
        #[document(version)]
        version: i32,
    }
    let flat = db.repository::<Flat>().await?;
    let (typed, key) = (Step::Typed { at: "noon".into(), reason: "why".into() }, Flat::by_id(1));
    flat.upsert(key.clone(), Flat::update().set(Flat::STEP, &typed)).await?;
    assert_eq!(
        flat.count(Flat::STEP.eq(&typed) & Flat::STEP.dot(Step::TYPED_AT).eq("noon")).await?,
        1
    );

    let next =
        Flat::update().set(Flat::STEP, Step::Reason(Reason { code: 1, text: String::new() }));
    flat.update_one(key.clone(), next).only_if(Flat::STEP.is(Step::TYPED)).await?;
    assert_eq!(
        stored(&flat).await?,
        [doc! { "_id": 1, "kind": "Reason", "code": 1, "text": "", "version": 2 }]
    );
    flat.modify(key, |it| it.step = typed.clone()).await?;
    assert_eq!(
        stored(&flat).await?,
        [doc! { "_id": 1, "kind": "Typed", "at": "noon", "reason": "why", "version": 3 }]
    );
    Ok(())
}

#[atomdoc::test]
async fn an_index_that_could_not_be_right_is_refused(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Embedded)]
    enum Login {
        Password { name: String },
        Token { name: String },
    }
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "split", unique(Self::LOGIN.dot(Login::NAME)))]
    struct Split {
        login: Login,
    }
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "listed", unique(Self::STEPS.any().dot(Step::LOGIN_AT)))]
    struct Listed {
        steps: Vec<Step>,
    }
    let error = fails(db.repository::<Split>().await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("`name` has another path in each variant"), "{error}");
    let error = fails(db.repository::<Listed>().await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("variant has no `steps.at`"), "{error}");
    Ok(())
}
